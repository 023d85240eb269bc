"""Places to run what must not touch the developer's machine: namespaces for the engines, and a virtual machine."""
