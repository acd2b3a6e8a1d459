"""Patches that apply whole or not at all."""
