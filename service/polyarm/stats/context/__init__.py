"""The context model: a Bayesian logistic regression that predicts each arm's reward from a visitor's context.

docs/methods.md explains the method and defines its terms. A fit goes through these modules:

    sampling    keeps a bounded sample of the decision log
    table       reads the sample's contexts into bins, by the `columns` that a `survey` has chosen
    forgetting  leaves out what an arm earned before it changed
    design      prepares the rewards, weights and baselines
    terms       turns bins into the regression's features
    learner     alternates between a step of `logistic` regression and learning the `priors`
    search      finds thresholds and products to add
    shifts      notices when the context's effects have reversed
    describing  finds the important fields and the `segments`, for the report

`fitting` runs the steps, and is the place to start reading. Its result is a `model.Model`, which predicts.
"""
