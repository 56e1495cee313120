"""What any part may use: errors, configuration, files, stored records and sums."""
