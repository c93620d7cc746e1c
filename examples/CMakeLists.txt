vrnn_program(vrnn-lm lm/main.cpp lm/train.cpp lm/use.cpp)
vrnn_program(vrnn-sentiment sentiment/main.cpp)

find_library(VRNN_CSV csv)
if(VRNN_CSV)
  vrnn_program(vrnn-forecast
    forecast/autoregression.cpp forecast/csv.cpp forecast/dates.cpp forecast/forecaster.cpp forecast/main.cpp
    forecast/network.cpp forecast/numbers.cpp forecast/plot.cpp forecast/series.cpp forecast/time_axis.cpp
    forecast/time_column.cpp forecast/windows.cpp)
  target_link_libraries(vrnn-forecast PRIVATE ${VRNN_CSV})
else()
  message(WARNING "vrnn-forecast is left out: it needs libcsv. Install it with `sudo apt-get install libcsv-dev`.")
endif()

vrnn_executable(example-custom-cell custom_cell/main.cpp)
vrnn_executable(example-attention attention/main.cpp)
