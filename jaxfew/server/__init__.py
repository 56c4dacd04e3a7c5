"""The local service and its page. It parses requests, calls `service`, and shows the answers."""
