"""The labelled tasks that the prior is trained on, by family."""

FAMILIES = {
    "aliases": ["biomed", "computing", "species"],
    "registers": ["drugs", "ror", "companies"],
    "reference-lists": ["autofj-award", "autofj-hospital", "autofj-party", "autofj-stadium"],
    "products": ["abt-buy", "amazon-google", "walmart-amazon"],
    "citations": ["dblp-acm", "dblp-scholar", "cora"],
    "people": ["febrl4", "historical-50k", "customers"],
    "other": ["fodors-zagats", "affiliation-strings", "chicago-ece", "musicbrainz"],
}
