"""Did this change help? Revisions, experiments and folders of `evaluate`, each against the first."""
