"""Adjusts each neighbor's target for the ways in which it differs from the query.

An appraiser does this with comparable sales. The `trend` is an additive model of the whole table,
and `slopes` are fitted among the neighbors themselves.
"""
