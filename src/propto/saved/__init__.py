"""What a posterior keeps of its data: its file, and how it takes in another batch."""
