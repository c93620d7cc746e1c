vrnn_program(vrnn-bench main.cpp language_model.cpp inference.cpp models.cpp peak.cpp)
