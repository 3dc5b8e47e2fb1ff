"""Cases, run through the real workflow on throwaway servers, and scored."""
