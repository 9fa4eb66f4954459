"""Named sets of values for params.yaml. Each YAML file holds what differs from the thesis's."""
