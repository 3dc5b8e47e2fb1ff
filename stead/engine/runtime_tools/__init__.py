"""The small tools that Stead itself offers the model. Plans, sub-agents and memory have their own folders."""
