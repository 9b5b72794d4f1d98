"""What the user's index adds to a draft: exact versions, and a scan of what they would leave."""
