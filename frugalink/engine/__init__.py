"""The stages of a job: learning, inference, evidence acquisition and decision."""
