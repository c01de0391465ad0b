# A prior for `gclr learn cora --codebook examples/cora_prior.yaml`, written from the class names alone.
classes:
  - name: Case Based
    description: Solving new problems by retrieving similar past cases from memory and adapting them.
  - name: Genetic Algorithms
    description: Search that evolves a population of solutions or programs by selection, crossover and mutation.
  - name: Neural Networks
    description: Layers of connected units whose weights are trained, and models of the brain built from them.
  - name: Probabilistic Methods
    description: Bayesian and statistical models of uncertainty, and inference in them by sampling or on graphs.
  - name: Reinforcement Learning
    description: Agents that learn a policy for acting from rewards, often in Markov decision processes.
  - name: Rule Learning
    description: Inducing logical rules, clauses or logic programs from examples.
  - name: Theory
    description: Proofs of what can be learned, with bounds on samples, queries, errors and time.
