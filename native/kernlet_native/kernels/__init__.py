"""Generators that take the place of the hottest viper functions, and the choice of variants.

A module here is named after a kernel module, and its replacements(isa) maps that module's function names to generators.
A generator is called with the Function and the viper function's arguments, wherever that function would be compiled.

Its choose(layers, isa) gets all of a model's layers of that operator, and gives each a Choice, or None for the general
kernel. Its bodies(variant) generates the variants that name it as their method.
"""
