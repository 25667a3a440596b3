"""From numbers to sentences, tables and charts."""
