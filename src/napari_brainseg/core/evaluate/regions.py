TUMOUR_PARTS = {1: "necrotic or non-enhancing core", 2: "oedema", 3: "enhancing"}
