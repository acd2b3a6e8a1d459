"""Reading back the record that an agent keeps: its lines, its format and its current step."""
