"""The shapes that every layer shares. Imports nothing else of Spanfold."""
