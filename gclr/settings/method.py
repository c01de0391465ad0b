"""The constants that decide default results. docs/benchmarks.md says how they were chosen and checked."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Diffusion:
    restart: float
    steps: int


@dataclass(frozen=True)
class Method:
    # Part of a run's identity. Raise it with any change that moves results, so that no old run passes for a new one.
    version: int = 5

    # Reading
    boilerplate_share: float = 0.02  # of the documents, which a passage must be in unless it is a long footer
    telling_lift: float = 1.5  # a passage is kept if its documents share other words that much more than others do
    copy_cosine: float = 0.85  # near-duplicates have features that alike,
    copy_overlap: float = 0.7  # and that share of their wording in common
    piece_bytes: int = 2000  # a text gets a piece for each that many, of which an encoder reads over half
    most_pieces: int = 5
    shared_end_weight: float = 1.0  # beside a link's 1, of all that a document gets through one author or tag
    minority_share: float = 0.005  # of the texts, from which other languages are looked after

    # Views
    topic_half_weight_words: float = 9  # in a text of that many words, topics have half the embedding's variance
    similar_texts: int = 10
    nearest_anchors: int = 5
    own_share: float = 0.25  # of a node's smoothed view; the rest is its nearest anchors'
    over_similar_texts: Diffusion = Diffusion(0.06, 30)
    over_near_links: Diffusion = Diffusion(0.3, 4)
    over_far_links: Diffusion = Diffusion(0.06, 30)
    diffusion_error: float = 0.01  # at most, in the gain of any eigenvector, from leaving terms out
    most_searched_exactly: int = 5000
    search_cells: int = 256  # into which more points are put
    searched_cells: int = 16
    tether: float = 0.03  # beside a link's 1, the weight of a similar text: it keeps unlinked nodes attached
    least_link_correlation: float = 0.05
    link_odds_for_full_weight: float = 3.5  # how many times better than the text the links must tell a topic
    clique_transitivity: float = 0.3  # links come in cliques if that share of a node's neighbours are linked
    pure_homophily: float = 0.6  # they are pure if texts in neighbouring cliques keep that much of their likeness
    explained_by_cliques: float = 0.88  # of the texts' variance that clusters explain without those links
    novel_deviations: float = 2.25  # a text that much further from the others than usual has a novelty of one half
    novelty_sharpness: float = 1.5  # logits per standard deviation
    least_closeness_spread: float = 0.12  # that deviation, as a share of the usual cosine

    # The number of clusters: the fewest that reach these shares of the best score
    nearly_best_modularity: float = 0.985
    nearly_best_compression: float = 0.94
    compression_beside_links: float = 0.15  # is taken off that, at their full weight
    fine_compression: float = 0.985  # for the specific one of two levels
    self_contained_exits: float = 0.6  # of a typical cluster's: a small group with fewer gets a cluster of its own

    # Discovery
    drafted_share: float = 0.6  # of the budget
    most_drafted: int = 450  # documents, unless the classes are many
    least_steadiness: float = 0.5  # Cohen's kappa between the model's two readings of the sample
    start_margin: float = 0.05  # of adjusted mutual information with the first reading, by which the start must lead
    least_predictability: float = 0.2  # Cohen's kappa between the answers and their predictions from one another

    # The prior, from the codebook's wording or from starting clusters
    shared_words_weight: float = 0.25  # beside the encoder's 1
    usual_likeness_share: float = 0.25  # a class like every text may be vague, or large: only this much is taken off
    wording_ridge: float = 0.05
    own_wording_weight: float = 0.25  # beside 1 for the wording of a node's surroundings
    wording_sharpness: float = 1.5  # logits per standard deviation
    cluster_sharpness: float = 8  # logits per unit of squared distance
    corroborating_kappa: float = 0.76  # if the graph's own clusters agree that well with the classes, they are them
    corroboration_power: float = 14  # below that, it soon counts for nothing
    cluster_say: float = 3  # of corroborated clusters, in standard deviations of the wording
    amendment_strength: float = 10  # the inverse penalty of the regression that gives added classes a prior

    # The regression
    kernel_sharpness: float = 1.5
    least_noise: float = 0.02
    prior_share_beside_one_sided_labels: float = 0.5  # given only for doubtful nodes, or only for a few classes

    # Confidence
    steady_errors: float = 0.035  # what a capable source gets wrong in the same way everywhere, and so unseen
    most_slips_as_errors: float = 0.1  # up to that, answers that look like slips may be the model's own errors
    unchecked_errors: float = 0.15  # of a prior that no evidence has checked

    # A catch-all class
    other_pseudo_counts: tuple[float, float] = (2.0, 0.25)  # of novel texts that belong there, and that do not

    # Whom to believe
    usual_slips: float = 0.05  # the share of a capable source's answers that are wrong, until they show otherwise
    nats_to_teach: float = 4  # of held-out likelihood beyond the classes' frequencies
    nats_to_overrule: float = 4  # of the given labels' held-out likelihood
    least_judge_kappa: float = 0.5  # given labels that nothing predicts were picked as hard, and judge nobody
    wavering_to_ignore: float = 0.5  # the doubt that is left about the clearest third of the answers
    habit_variances: tuple[float, float] = (0.12, 0.45)  # that the texts alone explain: by chance; and all habit
    twin_cosine: float = 0.95
    tolerated_conflicts: float = 0.25  # of those that chance would give, between twins or with given labels
    kappa_to_lift_doubt: float = 0.85

    # Asking
    rounds: int = 7
    cover_share: float = 0.4  # of the budget
    doubtful_per_pick: int = 4  # a later round picks the most varied of that many times as many doubtful nodes
    doubtful_per_reviewed: int = 8  # likewise for `review`, which has one round

    # Several documents in one call
    bundle_length: int = 3  # the documents of a call are up to that many times as long as the rest of its prompt
    fewest_in_a_bundle: int = 4
    bundle_trial: int = 24  # documents that are asked about in both ways,
    bundle_slips: float = 0.2  # of which fewer must get different answers
    bundle_by_chance: float = 1e-3  # that any of the bundles that are compared is wrongly taken for steered

    # A target
    first_round_share: float = 0.04  # of the nodes
    later_round_share: float = 0.02
    doubtful_per_pick_for_target: int = 2
    doubt_after_rounds: float = 0.8  # of that which answers about doubtful nodes show, since they were picked as hard
    first_attempt_risk: float = 0.9  # of all the risk; each further attempt at a proof gets that share of the rest

    # Updates
    rows_per_class_to_cover: int = 2  # with less evidence, new documents are covered before doubtful ones are picked
    old_share_in_a_new_topic: float = 0.4  # at most
    new_topic_neighbours: int = 8
    fewest_in_a_new_class: int = 10
    new_topic_rank: float = 0.65  # its median member is further from the old texts than that share of these is


METHOD = Method()
SAFE_ACCURACY = 0.95  # of the labels that an audit calls safe to accept
