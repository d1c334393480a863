"""What qi offers to extensions: `qi_agent.extensions` and `qi_agent.ui`. Modules with an underscore are private."""
