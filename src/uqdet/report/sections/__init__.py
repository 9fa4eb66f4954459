"""One module per part of the page. Each public function makes one figure or table from the Results."""
