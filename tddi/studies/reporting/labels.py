"""What reports call the keys of an experiment's results."""

ROUTERS = {
    "tddi": "{model}",
    **{term: "{model}, " + term.replace("_", "-") + " alone" for term in ("top_down", "bottom_up", "profile")},
    "embedding": "{model}, embedding alone",
    "static_center": "{model}, static Center",
    "named": "{model}, domains named",
    "target_free": "DomainRouter, no targets",
    "trigram": "trigram per context",
    "shared_trigram": "shared trigram",
    "centroid": "nearest centroid",
    "lda": "streaming LDA",
    "neighbours": "k-nearest neighbours",
    "prototypes": "k-means prototypes",
    "autoencoder": "autoencoders",
    "mixture": "Gaussian mixtures",
    "frame_mixture": "Gaussian mixtures of frames",
    "word_bayes": "word naive Bayes",
    "character_bayes": "character naive Bayes",
    "embedding_lda": "LDA on embeddings",
    "joint_svm": "TF-IDF and SVM (trained jointly)",
    "joint_logistic": "logistic regression on embeddings (trained jointly)",
    "joint_minirocket": "MiniRocket (trained jointly)",
}
ERRORS = {"error_sequence": "sequence", "error_subset": "subset", "error_first_4": "first 4 tokens"}
ERRORS |= {"error_first_10": "first 10 steps", "error_step_blind": "one step"}
MEASURES = {
    "error_sequence": "routing error",
    "error_sequence_worst": "routing error, worst order",
    "error_step_oracle": "routing error, oracle step",
    "accuracy_routed": "accuracy, routed blind",
    "accuracy_oracle": "accuracy, domain given (oracle)",
    "accuracy_gap_worst": "accuracy lost to routing, worst order",
    "mae_routed": "MAE, routed blind",
    "mae_oracle": "MAE, domain given (oracle)",
    "mae_gap_worst": "MAE added by routing, worst order",
    "forgetting": "forgetting, routed blind",
    "mae_forgetting": "forgetting in MAE, routed blind",
    "contexts_changed": "contexts changed by later learning",
    "contexts_left": "contexts",
    "least_purity": "purity of the least pure context",
    "calibration_error": "calibration error",
    "unknown_found": "an unseen domain called unknown",
    "unknown_false_alarms": "known domains called unknown",
}
BY_ORDER = ("error_sequence", "accuracy_routed", "accuracy_oracle", "mae_routed", "mae_oracle")
ADAPTING = {
    "tddi": "TDDI, adapted without targets",
    "with_targets": "TDDI, learned with targets",
    "no_fault": "no fault, and no adaptation",
    "no_adaptation": "no adaptation",
    "standardised": "standardised again",
    "coral": "CORAL",
    "by_frequency": "matched by frequency",
}
