"""From a name to a component: the hooks, loading plugins, and checking options."""
