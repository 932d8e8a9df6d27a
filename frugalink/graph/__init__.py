"""The resource dependency graph, and the planner that selects which resources to acquire within a budget."""

from frugalink.graph.benefit import Benefit, TableBenefit
from frugalink.graph.planner import Plan, greedy, tabu
from frugalink.graph.resources import ResourceGraph, ResourceType, TypeGraph

__all__ = ["Benefit", "Plan", "ResourceGraph", "ResourceType", "TableBenefit", "TypeGraph", "greedy", "tabu"]
