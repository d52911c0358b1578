"""Victims, records, rates, paired tests and the audit."""
