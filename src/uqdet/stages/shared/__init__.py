"""What every stage uses: its entry in dvc.yaml, the paths, and the folder of unfinished work."""
