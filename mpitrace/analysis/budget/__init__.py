"""Where the critical path's time goes: its segments, their categories and their code."""
