"""The exact events, overlays and chart data that the page loads on demand."""
