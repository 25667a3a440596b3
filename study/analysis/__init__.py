"""From stored records to metrics and statistics."""
