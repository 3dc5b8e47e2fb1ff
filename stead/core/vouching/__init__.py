"""Decides, from the record of origins, whether a call's targets are vouched for. Every doubt ends in asking."""
