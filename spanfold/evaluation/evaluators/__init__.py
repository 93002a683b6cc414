"""Rules and model judges that score runs by themselves."""
