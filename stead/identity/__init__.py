"""Single sign-on: the OpenID provider, and the rules that give people their roles."""
