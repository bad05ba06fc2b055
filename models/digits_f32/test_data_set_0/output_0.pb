
BprobabilitiesJ(ç86d¢R?‘P<t{> f7]ä6¾,05H¾69‘jŸ<Æ|=;