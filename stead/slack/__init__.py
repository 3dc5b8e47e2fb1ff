"""Shows reviews in Slack, and takes the presses of their buttons. All of it runs in the API."""
