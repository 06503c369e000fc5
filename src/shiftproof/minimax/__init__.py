"""Minimax risk and regret over a finite family of target distributions."""
