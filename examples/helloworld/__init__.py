"""An OCM add-on that copies ConfigMaps from the hub to each managed cluster. See docs/addon-tutorial.md."""

NAME = "helloworld"
