"""Backends that answer a question about the arms, and take the answer back when it stops holding.

`questions` say when the samples suffice, `sampling` says where the next ones should go, and
`attempt` carries one question from its first sample to its verdict and beyond.
"""
