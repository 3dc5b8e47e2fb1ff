"""`stead doctor`: first contact with the servers, the toolsets and the models that a worker would use."""
