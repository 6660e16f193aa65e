"""What stands in for judgements: clicks, a dense teacher, and queries made from the documents."""
