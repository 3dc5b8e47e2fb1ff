"""AgentDojo's prompt injections, through the real service, against a model that obeys every one of them."""
