"""A data folder as cases: who, which files, which split, and what the labels mean."""

from fedheart.data.cases.case import Case, CaseIndex, LeftOut, Phase, Split, split_of
from fedheart.data.cases.columns import clean_columns
from fedheart.data.cases.deal import deal_out
from fedheart.data.cases.index import index_cases
from fedheart.data.cases.label_values import parse_label_values, structure_values
from fedheart.data.cases.load import LoadedCase, load_case

__all__ = [
    "Case",
    "CaseIndex",
    "LeftOut",
    "LoadedCase",
    "Phase",
    "Split",
    "clean_columns",
    "deal_out",
    "index_cases",
    "load_case",
    "parse_label_values",
    "split_of",
    "structure_values",
]
