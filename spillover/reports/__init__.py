"""Results for people to read: HTML, the terminal, Markdown, LaTeX and plots."""
