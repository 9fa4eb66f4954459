"""What is most worth a person's look."""
