"""What OpenAI's Files and Vector Stores keep besides collections and items."""
