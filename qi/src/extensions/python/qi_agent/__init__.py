"""What qi offers to extensions: `qi_agent.extensions` and `qi_agent.ui`. The other modules are private."""
