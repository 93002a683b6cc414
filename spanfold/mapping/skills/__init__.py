"""What one record shows about skills."""
