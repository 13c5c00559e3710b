"""Data sets, trainers, export and evaluation. Only the trainers import PyTorch."""
