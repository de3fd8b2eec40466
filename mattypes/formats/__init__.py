"""The built-in matrix types. Each is one folder, found by the registry, that registers itself."""
