
BprobabilitiesJ(э_¦/n^ђ1›Яњ&євё%тя?"^ъ.…пj5‘ѕ‹1ЩO®-:y(