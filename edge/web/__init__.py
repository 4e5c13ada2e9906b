"""What all pages and both web servers share."""
