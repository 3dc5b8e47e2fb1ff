"""A worker's part in triggers: keeping them in step with the code, firing schedules and handling deliveries."""
