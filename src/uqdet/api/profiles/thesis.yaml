# All of BDD100K with the thesis's network and schedule, which are the schemas' defaults.
data: {source: files}
